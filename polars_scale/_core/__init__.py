"""What every part stands on: arguments, dtypes, limits, errors and files."""
