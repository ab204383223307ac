def check_results(namespace):
    anova_table = namespace["anova"].table
    assert anova_table.index[anova_table.p_value < 0.05].tolist() == ["sex"]
    sizes = namespace["table"]["size"]
    expected_ends = (f"size {sizes.min():.4g}", f"size {sizes.max():.4g}")
    assert tuple(namespace["size_effect"].classes) == expected_ends
    for end_name in ("smallest", "largest"):
        assert namespace["space"].belongs(namespace[end_name])

    nested_table = namespace["nested_anova"].table
    assert nested_table.index[nested_table.p_value < 0.05].tolist() == ["sex"]
    assert nested_table.sampling_unit.tolist() == ["tank", "tank", "tank", "sample"]
    assert nested_table.n_units.tolist() == [12, 12, 12, 48]
