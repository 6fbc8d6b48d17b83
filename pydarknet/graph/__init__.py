"""The few primitive ops that every Darknet section is lowered to. Graphs hold no arrays."""
