"""Why a model gives each row its prediction."""
