"""Threshold-free cluster enhancement on any graph (Smith and Nichols, 2009)."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array, issparse, triu
from scipy.sparse.csgraph import connected_components

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import MedialGrid
from geomstats_msvm.geometry.voxel_grid import VoxelGrid

# Smith and Nichols's step between thresholds, for statistics on a normal scale.
_THRESHOLD_STEP = 0.1
# A level is a statistic in whole steps. This limit fits in a byte, and lies far beyond
# any null distribution.
_MAX_LEVEL = 255


class _LevelOrder(NamedTuple):
    """The entries of an array of levels that are positive, highest level first."""

    #: Their indices into the flattened array.
    indices: Array
    #: For each level, how many entries are at that level or above.
    counts_at_least: Array


class _SortedEdges(NamedTuple):
    """The edges at a positive level, highest first, by the ranks of their nodes."""

    source_ranks: Array
    target_ranks: Array
    #: For each level, how many edges are at that level or above.
    counts_at_least: Array


def build_adjacency(neighbours: Any, n_factors: int) -> csr_array:
    """Build the symmetric adjacency matrix of the factors from `neighbours`."""
    grid = getattr(neighbours, "grid", neighbours)
    if isinstance(grid, MedialGrid):
        neighbours = grid.adjacency(n_factors)
    elif isinstance(grid, VoxelGrid):
        neighbours = grid.adjacency()
    is_matrix = issparse(neighbours) or isinstance(neighbours, np.ndarray)
    if not is_matrix or neighbours.shape != (n_factors, n_factors):
        actual = f"shape {neighbours.shape}" if is_matrix else type(neighbours).__name__
        raise ValueError(
            "neighbours must be a tensor population, a medial grid or an adjacency "
            f"matrix, for the {n_factors} factors of the samples; got {actual}."
        )
    adjacency = csr_array(neighbours != 0)
    return adjacency + adjacency.T


class ClusterEnhancement:
    r"""Replaces each node's statistic z by :math:`\int_0^z e(h)^{1/2} h^2 dh`.

    The extent e(h) is the number of nodes in the node's cluster at the threshold h. The
    threshold is lowered step by step, and each step merges only the clusters that its
    new edges connect, so every edge is visited once. Several maps are processed
    together, as one disconnected graph.

    Parameters
    ----------
    adjacency : csr_array, shape=[n_nodes + n_hubs, n_nodes + n_hubs]
        Only its upper triangle is read.
    n_hubs : int
        The number of final nodes that have no statistic and add no extent. They only
        connect the other nodes.
    """

    def __init__(self, adjacency: csr_array, n_hubs: int = 0) -> None:
        self._adjacency = adjacency
        self._n_hubs = n_hubs
        self._edge_sources, self._edge_targets = triu(adjacency, k=1).nonzero()

    def select_nodes(self, node_mask: Array) -> ClusterEnhancement:
        """Build the enhancement on the nodes in `node_mask`, and all the hubs."""
        hub_mask = np.ones(self._n_hubs, dtype=bool)
        node_indices = np.flatnonzero(np.concatenate([node_mask, hub_mask]))
        adjacency = self._adjacency[node_indices][:, node_indices]
        return ClusterEnhancement(adjacency, self._n_hubs)

    def enhance_maps(self, maps: Array) -> Array:
        """Enhance statistics of shape [n_maps, n_nodes]."""
        n_map_nodes = maps.shape[1]
        levels = np.clip(maps / _THRESHOLD_STEP, 0, _MAX_LEVEL).astype(np.uint8)
        top_level = levels.max(initial=0)
        if self._n_hubs:
            hub_padding = [(0, 0), (0, self._n_hubs)]
            levels = np.pad(levels, hub_padding, constant_values=top_level)

        # From here on, a node is identified by its rank in node_order, so that the
        # nodes above any threshold are a prefix.
        node_order = _sort_by_level(levels)
        n_ranked_nodes = len(node_order.indices)
        node_extents = None
        if self._n_hubs:
            is_map_node = node_order.indices % levels.shape[1] < n_map_nodes
            node_extents = is_map_node.astype(float)
        edges = self._sort_edges(levels, node_order)

        cluster_indices = np.empty(n_ranked_nodes, dtype=np.intp)
        integrals = np.zeros(n_ranked_nodes)
        n_clusters = 0
        for level in range(top_level, 0, -1):
            n_active = node_order.counts_at_least[level]
            n_previous = node_order.counts_at_least[level + 1]
            if n_active > n_previous:
                # Each new node starts as a cluster, and the new edges merge clusters.
                n_unmerged = n_clusters + n_active - n_previous
                cluster_indices[n_previous:n_active] = np.arange(n_clusters, n_unmerged)
                new_edges = slice(
                    edges.counts_at_least[level + 1], edges.counts_at_least[level]
                )
                source_clusters = cluster_indices[edges.source_ranks[new_edges]]
                target_clusters = cluster_indices[edges.target_ranks[new_edges]]
                cluster_graph = coo_array(
                    (np.ones(len(source_clusters)), (source_clusters, target_clusters)),
                    shape=(n_unmerged, n_unmerged),
                )
                n_clusters, merged_indices = connected_components(
                    cluster_graph, directed=False
                )
                cluster_indices[:n_active] = merged_indices[cluster_indices[:n_active]]

                active_clusters = cluster_indices[:n_active]
                weights = None if node_extents is None else node_extents[:n_active]
                cluster_extents = np.bincount(active_clusters, weights=weights)
                root_extents = np.sqrt(cluster_extents)[active_clusters]
            integrals[:n_active] += root_extents * (_THRESHOLD_STEP**3 * level**2)

        enhanced_maps = np.zeros(levels.size)
        enhanced_maps[node_order.indices] = integrals
        return enhanced_maps.reshape(levels.shape)[:, :n_map_nodes]

    def label_clusters(self, statistics: Array, is_selected: Array) -> Array:
        """Label the connected sets of selected nodes from 1, and other nodes with 0.

        The labels are in descending order of the sets' largest `statistics`.
        """
        subgraph = self.select_nodes(is_selected)._adjacency
        _, components = connected_components(subgraph, directed=False)
        components = components[: is_selected.sum()]
        node_order = np.argsort(-statistics[is_selected], kind="stable")
        ordered_labels, _ = pd.factorize(components[node_order])
        labels = np.zeros(len(is_selected), dtype=int)
        labels[np.flatnonzero(is_selected)[node_order]] = 1 + ordered_labels
        return labels

    def _sort_edges(self, levels: Array, node_order: _LevelOrder) -> _SortedEdges:
        """Sort the edges of all the maps by the lower level of their two nodes."""
        node_ranks = np.empty(levels.size, dtype=np.int32)
        node_ranks[node_order.indices] = np.arange(len(node_order.indices))
        edge_levels = np.minimum(
            levels.take(self._edge_sources, axis=1),
            levels.take(self._edge_targets, axis=1),
        )
        edge_order = _sort_by_level(edge_levels)
        n_edges = max(len(self._edge_sources), 1)
        map_offsets, edge_indices = np.divmod(edge_order.indices, n_edges)
        map_offsets *= levels.shape[1]
        return _SortedEdges(
            source_ranks=node_ranks[map_offsets + self._edge_sources[edge_indices]],
            target_ranks=node_ranks[map_offsets + self._edge_targets[edge_indices]],
            counts_at_least=edge_order.counts_at_least,
        )


def _sort_by_level(levels: Array) -> _LevelOrder:
    positive_indices = np.flatnonzero(levels)
    positive_levels = levels.ravel()[positive_indices]
    level_counts = np.bincount(positive_levels, minlength=_MAX_LEVEL + 2)
    descending_order = np.argsort(positive_levels, kind="stable")[::-1]
    return _LevelOrder(
        indices=positive_indices[descending_order],
        counts_at_least=level_counts[::-1].cumsum()[::-1],
    )
