"""The rules that leave documents out of a dataset."""
