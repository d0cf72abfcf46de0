"""`awoe demo`: producers, a broker and a worker on one machine, watched through the output topics."""
