"""`python -m nnconv`."""

from nnconv.cli import main

main()
