"""`awoe demo` runs producers, a broker and a worker on one machine, and watches the output topics."""
