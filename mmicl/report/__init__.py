"""Showing what a model has learnt: pictures with boxes, and the report of ``mmicl fit``."""
