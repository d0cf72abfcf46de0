"""Where records come from: generators, data sets and files. Private to `awoe`."""
