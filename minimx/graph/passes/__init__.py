"""The optimization passes. `pipeline.py` puts them in order."""
