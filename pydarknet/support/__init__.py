"""What every part needs: arrays, messages, reading and writing files, the machine's limits."""
