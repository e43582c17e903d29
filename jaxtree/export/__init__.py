"""A fitted model as text, rules, a dict, dot, HTML, SQL, ONNX, a JAX function or a scikit-learn estimator."""
