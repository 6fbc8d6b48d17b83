"""From the outputs of detection layers to boxes."""
