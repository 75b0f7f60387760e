"""The subspaces, patterns and sub-networks behind a row's score."""

from motewatch.explain.explainer import Explainer
from motewatch.explain.explanation import Explanation, Subspace
from motewatch.explain.patterns import Pattern, find_patterns
from motewatch.explain.window import SlidingExplainer

__all__ = ["Explainer", "Explanation", "Pattern", "SlidingExplainer", "Subspace", "find_patterns"]
