"""The tables of the calibration benchmark. Each module lists its own in ``TABLES``."""
