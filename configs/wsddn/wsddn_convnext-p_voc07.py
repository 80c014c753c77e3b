# The light recipe, with WSDDN's head alone.
_base_ = "../_base_/light.py"
