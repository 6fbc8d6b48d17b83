"""What `darknet detector test`, `valid` and `map` print and write. Scripts parse it, so every space matters."""
