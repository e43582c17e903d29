"""A fitted tree as text, rules, a dict, dot, HTML, SQL or a scikit-learn estimator."""
