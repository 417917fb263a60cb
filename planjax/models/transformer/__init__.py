from planjax.models.transformer.predictor import Transformer

__all__ = ["Transformer"]
