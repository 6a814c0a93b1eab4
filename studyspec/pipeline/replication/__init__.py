"""Results in other hands: verifying them by a rerun, and packing them with what may be shared."""
