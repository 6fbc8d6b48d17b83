"""Processing many images: detection in parallel, then any ordered steps, then drawing and saving in parallel."""
