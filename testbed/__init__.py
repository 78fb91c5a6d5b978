"""What both the tests and the benchmarks drive streamgrad with."""
