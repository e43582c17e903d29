"""The scikit-learn interface. It joins the stages and holds no algorithm."""
