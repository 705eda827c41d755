"""The upgrade gate: is the candidate worse than the baseline, overall or in any cell?"""
