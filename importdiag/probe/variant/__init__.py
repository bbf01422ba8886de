"""The code that `whatif` runs inside the target. It is copied beside a plan, and never imported
from here."""
