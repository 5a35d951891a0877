"""The parts of the PolyBench survey. Its interface is survey.py's command line and the files that it writes."""
