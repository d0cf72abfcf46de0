"""This package gives the records of generators, data sets and files. It is private to `awoe`."""
