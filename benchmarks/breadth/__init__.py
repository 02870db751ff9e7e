"""Every family × model × kind of data × endpoint × option, ranked by cost."""
