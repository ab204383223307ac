def check_results(namespace):
    space = namespace["space"]
    assert space.belongs(namespace["X_centred"], atol=1e-9).all()
    assert space.belongs(namespace["X_adjusted"], atol=1e-9).all()
    assert namespace["labels"].shape == namespace["y"].shape
