"""Reading ONNX files. `graphs.py` walks a graph, with a reader for each operator."""
