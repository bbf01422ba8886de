"""`%importdiag` and `%%importdiag`, for IPython and Jupyter."""
