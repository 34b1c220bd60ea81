"""Speed and accuracy scripts. Run one from the checkout: python -m benchmarks.NAME --help"""
