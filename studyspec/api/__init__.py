"""The functions of the Python interface. `studyspec` itself exports them."""
