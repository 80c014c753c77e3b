"""Where boxes come from: proposal files, and the grouping of feature cells into regions."""

from .builtin import RegionGrouping, RegionProposer
from .transforms import ComputeProposals, GroupProposals, LoadMCGProposals

__all__ = ["ComputeProposals", "GroupProposals", "LoadMCGProposals", "RegionGrouping", "RegionProposer"]
