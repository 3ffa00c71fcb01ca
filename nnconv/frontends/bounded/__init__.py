"""Tensors whose size depends on the data, as static tensors and counts.

They exist only while a model is imported. Such a tensor is no `Value`, so an ordinary importer
cannot read its padding: an operator has a rule for it, or is refused.
"""
