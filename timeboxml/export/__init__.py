"""A fitted model as one ONNX graph, from the table's columns to the prediction."""
