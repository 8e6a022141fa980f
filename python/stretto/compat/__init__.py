"""Other engines' Python interfaces over Stretto: `stretto.compat.onnxruntime` and `stretto.compat.paddle`."""
