# The light recipe, with WSDDN's head alone.
# Never trained to the end: see docs/paper.md.
_base_ = "../_base_/light.py"
