"""Which words changed their meaning? python two_periods.py earlier.txt later.txt"""

import sys

import firth

changes = firth.compare(*sys.argv[1:3], neighbors=3)
significant_changes = [change for change in changes if change.significant]

for change in significant_changes:
    print(f"{change.key!r}: from {change.neighbors[0]} to {change.neighbors[1]}")
if not significant_changes:
    print("Nothing stands out.")
