def check_results(namespace):
    in_lesion = namespace["in_lesion"]
    result = namespace["result"]
    assert result.p_values.tolist() == [0.025]
    assert result.is_flagged[0, in_lesion].mean() > 0.9
    assert result.is_significant[0, ~in_lesion].sum() == 0
    assert result.tables()["findings"]["Deviates in"].iloc[0] == "orientation"
    assert namespace["cohort"].deviation_counts[in_lesion].max() == 2
