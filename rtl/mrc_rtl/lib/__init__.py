"""Building blocks that know nothing of MRC."""
