"""The block manager: nodes, replicas, leases and safe mode, as a state machine with no I/O.

Why deletion is safe. The last replica of a block goes only once the database records the block as
deleted. A replica of a block that the database has never heard of means that the database may be
the stale party, and so does a DataNode that has heard of a change the database lacks. Either holds
back every deletion in the cluster, until an operator decides. So does safe mode.
"""

import logging
import math
from collections.abc import Iterator
from itertools import islice
from random import Random

from howdah_blockstore.client_protocol import Allocate, DataNodeRef, Mark
from howdah_blockstore.datanode_protocol import CopyOrder, Heartbeat, Orders
from howdah_blockstore.errors import SafeMode, SafeModeByHand
from howdah_blockstore.namenode.blocks import events, intake, placement
from howdah_blockstore.namenode.blocks.balancing import Balancer
from howdah_blockstore.namenode.blocks.block_map import BlockMap, Node
from howdah_blockstore.namenode.blocks.events import Answer, Event, Instruction, Saved
from howdah_blockstore.namenode.blocks.repair import Repair
from howdah_blockstore.settings import NameNodeSettings

MAX_DELETIONS = 2000  # In one answer.
MAX_VERIFYING = 256  # On one node at a time.

log = logging.getLogger(__name__)


class BlockManager:
    def __init__(
        self, settings: NameNodeSettings, saved: Saved, random: Random, now: float
    ) -> None:
        self.settings = settings
        self.cluster_id = saved.cluster_id
        self.tick_s = min(1.0, settings.heartbeat_s / 2, settings.lease_hard_s / 4)
        # Time as this process has lived it. It skips a pause of its own, so nobody else is blamed.
        self.clock = 0.0
        self.map = BlockMap(saved.blocks)
        self.nodes = {
            ref.id: Node(
                ref, self.clock, leaving, draining=set(self.map.pending) if leaving else set()
            )
            for ref, leaving in saved.nodes
        }
        for node_id in saved.retired:
            self.nodes[node_id].retired = True
        self.repair = Repair(self.map, self.nodes, random)
        self.balancer = Balancer(self.map, self.nodes, self.repair)
        self.leases = dict.fromkeys(saved.leases, self.clock)  # When each was last renewed.
        self.refused: dict[str, tuple[float, str]] = {}  # By node id: when, and why.
        self.safe_mode_by_hand = saved.safe_mode_by_hand
        self.starting = True
        self.mark: Mark = max(saved.history.items(), key=lambda mark: mark[1])
        self._history = dict(saved.history)
        self._offers: dict[str, str] = {}  # Sessions, by node id.
        self._random = random
        self._now = now
        self._end_start_if_reported()

    def handle(self, event: Event, now: float) -> list[Instruction]:
        self.clock += min(max(now - self._now, 0), 2 * self.tick_s)
        self._now = now
        out = list(self._apply(event))
        if not isinstance(event, events.Renewed | events.LeaseOpened | events.Advanced):
            self._reconsider()
            if isinstance(event, events.Tick) and not self.starting:
                self.repair.survey()
            if self._may_copy():
                self.repair.dispatch()
            out += self._answers()
        return out

    # Questions

    def knows(self, mark: Mark | None) -> bool:
        return mark is None or self._history.get(mark[0], -1) >= mark[1]

    def safe_mode(self) -> SafeMode | None:
        """Why changes are refused, if they are."""
        if self.safe_mode_by_hand:
            return SafeModeByHand(
                "The NameNode was put in safe mode by hand, and takes no change until "
                "`howdah dfsadmin -safemode leave`."
            )
        if self.starting:
            return SafeMode(
                f"The NameNode is in safe mode until DataNodes report {self._needed_blocks()} of "
                f"its {self.map.committed} blocks; so far they have reported {self.map.reported}. "
                f"{self._awaited_nodes()}If the rest are lost, run "
                "`howdah dfsadmin -safemode leave`."
            )
        return None

    def awaiting(self) -> str | None:
        """Why a block with no known replica may yet get one."""
        if not any(node.is_awaited for node in self.nodes.values()):
            return None
        return f"The NameNode has just started. {self._awaited_nodes()}".strip()

    def may_return(self) -> list[str]:
        """The nodes that are down, not for good. Nothing records which blocks they hold."""
        return sorted(n.ref.name for n in self.nodes.values() if not (n.is_live or n.retired))

    def doubts_namespace(self) -> bool:
        return any(node.unknown or node.ahead for node in self.nodes.values())

    def pipeline(self, request: Allocate) -> list[DataNodeRef]:
        wanted = request.replication or self.settings.replication or self.repair.default_replication
        nodes = placement.choose_pipeline(
            self.nodes.values(),
            wanted,
            sum(request.sizes),
            request.node,
            request.failed,
            request.full,
            self._random,
        )
        return [node.ref for node in nodes]

    def lapsed_leases(self) -> frozenset[str]:
        """The leases whose files another writer may take."""
        before = self.clock - self.settings.lease_soft_s
        return frozenset(lease for lease, renewed in self.leases.items() if renewed < before)

    # Events

    def _apply(self, event: Event) -> Iterator[Instruction]:
        match event:
            case events.Tick():
                yield from self._tick()
            case events.Beat(ticket, heartbeat):
                yield from self._beat(ticket, heartbeat)
            case events.Receipts(stored):
                intake.take_receipts(self.map, self.nodes, stored)
            case events.Checked(node_id, block_ids, deleted) if node_id in self.nodes:
                intake.sort_strangers(self.map, self.nodes[node_id], block_ids, deleted)
            case events.BlocksAllocated(blocks):
                for block_id, size_bytes in blocks:
                    self.map.allocate(block_id, size_bytes)
            case events.ReplicationSet(block_ids, replication):
                for block_id in block_ids:
                    self.map.pending.discard(block_id)
                    self.map.blocks[block_id].replication = replication
                    self.repair.forget_verdicts(block_id)
                    self.repair.review(block_id)
            case events.BlocksDeleted(block_ids):
                for block_id in block_ids:
                    for node in list(self.repair.coming.get(block_id, ())):
                        self.repair.end_copy(block_id, node)
                    self.map.delete(block_id)
                    self.repair.review(block_id)
            case events.LeaseOpened(lease):
                self.leases[lease] = self.clock
            case events.Renewed(leases):
                self.leases.update((lease, self.clock) for lease in leases if lease in self.leases)
            case events.LeaseEnded(lease):
                del self.leases[lease]
            case events.SafeModeSet(on):
                self.safe_mode_by_hand = on
                self.starting &= on
            case events.LeavingSet(node_id, leaving) if node_id in self.nodes:
                if self.nodes[node_id].leaving == leaving:
                    return
                self.nodes[node_id].leaving = leaving
                self.nodes[node_id].draining = set(self.map.pending) if leaving else set()
                self.repair.spared.clear()
                self.repair.layout_changed()
            case events.RetiredSet(node_id, retired) if node_id in self.nodes:
                self.nodes[node_id].retired = retired
            case events.NamespaceAccepted(block_ids):
                for node in self.nodes.values():
                    node.doomed |= node.unknown & block_ids if node.session else set()
                    node.unknown -= block_ids
                    node.ahead = False
            case events.Rebalance(threshold_percent):
                self.balancer.step(threshold_percent / 100)
            case events.Advanced(mark):
                self.mark = mark
                self._history[mark[0]] = mark[1]

    def _tick(self) -> Iterator[Instruction]:
        settings = self.settings
        for node in self.nodes.values():
            if self.starting and node.is_awaited:
                node.heard = self.clock  # Its time to report begins when safe mode ends.
            silent_s = self.clock - node.heard
            if silent_s > settings.dead_s and not node.dead:
                log.warning("The DataNode %s is dead: silent for %.0f s", node, silent_s)
                yield from self._disconnect(node)
                node.dead = True
            elif silent_s > settings.stale_ms / 1000 and not node.stale:
                node.stale = True
                for block_id in list(node.copies):
                    self.repair.end_copy(block_id, node)
        since = self.clock - settings.stale_ms / 1000
        self.refused = {key: value for key, value in self.refused.items() if value[0] > since}
        for lease, renewed in self.leases.items():
            if self.safe_mode_by_hand or self.starting:
                self.leases[lease] = self.clock
            elif self.clock - renewed > settings.lease_hard_s:
                yield events.ExpireLease(lease)

    def _beat(self, ticket: object, beat: Heartbeat) -> Iterator[Instruction]:
        node_id = beat.node.id
        if beat.cluster_id not in (None, self.cluster_id):
            yield events.Refuse(ticket, self._refuse(beat))
            return
        node = self.nodes.get(node_id)
        if beat.full_report and beat.session == self._offers.get(node_id):
            del self._offers[node_id]
            if not node or node.ref != beat.node or node.retired:
                yield from self._remember(beat.node)
            node = self.nodes[node_id]
        elif not node or beat.session != node.session:
            offer = self._offers[node_id] = f"{self._random.getrandbits(64):x}"
            yield Answer(ticket, Orders(cluster_id=self.cluster_id, new_session=offer))
            return
        elif beat.number <= node.number:  # A copy, or one that was overtaken: nobody awaits this.
            yield Answer(ticket, Orders(cluster_id=self.cluster_id))
            return
        yield from self._disconnect(node) if beat.full_report else self._release(node)
        node.session, node.number, node.ticket = beat.session, beat.number, ticket
        node.heard, node.stale, node.dead = self.clock, False, False
        node.capacity_bytes, node.used_bytes = beat.capacity_bytes, beat.used_bytes
        node.free_bytes, node.copying = beat.free_bytes, frozenset(beat.copying)
        node.verifying, node.disk = frozenset(beat.verifying), beat.disk
        node.answer_at = self.clock + self.settings.heartbeat_s - self.tick_s / 2
        if beat.full_report:
            strangers = self._join(node, beat)
        else:
            strangers = intake.take_news(self.map, self.repair, node, beat)
        self._end_start_if_reported()
        if strangers:
            node.unchecked.update(strangers)
            yield events.CheckDeletions(node_id, strangers)

    def _refuse(self, beat: Heartbeat) -> str:
        reason = (
            f"The DataNode {beat.node.name} holds blocks of {beat.cluster_id}, but the NameNode's "
            f"folder is that of {self.cluster_id}, so it does not join, and deletes nothing. "
            "Restart the NameNode on its own folder, or restore that with `howdah namenode "
            f"--import-checkpoint DIR`. To give those blocks up instead, empty {beat.node.folder} "
            "and restart the DataNode."
        )
        if beat.node.id not in self.refused:
            log.error("%s", reason)
        self.refused[beat.node.id] = self.clock, reason
        return reason

    def _remember(self, ref: DataNodeRef) -> Iterator[Instruction]:
        replaced = [
            node.ref.id
            for node in self.nodes.values()
            if (node.ref.name, node.ref.url) == (ref.name, ref.url) and node.ref.id != ref.id
        ]
        for node_id in replaced:
            yield from self._disconnect(self.nodes.pop(node_id))
        self.nodes.setdefault(ref.id, Node(ref, self.clock)).ref = ref
        yield events.RememberNode(ref, replaced)

    def _release(self, node: Node) -> Iterator[Instruction]:
        if node.ticket is not None:
            yield Answer(node.ticket, Orders(cluster_id=self.cluster_id))
            node.ticket = None

    def _disconnect(self, node: Node) -> Iterator[Instruction]:
        """Forget a node's replicas and orders. What it showed about the namespace stays."""
        yield from self._release(node)
        for block_id in list(node.copies):
            self.repair.end_copy(block_id, node)
        self.map.remove_node(node)
        node.session = None
        node.doomed, node.trimmed, node.to_verify = set(), {}, {}
        self.repair.layout_changed()

    def _join(self, node: Node, beat: Heartbeat) -> list[int]:
        strangers = intake.take_report(self.map, node, beat)
        node.ahead = not self.knows(beat.mark)
        node.answer_at = self.clock
        self.refused.pop(node.ref.id, None)
        self.repair.layout_changed()
        log.info("The DataNode %s has joined, with %d replicas", node, node.replicas)
        if node.ahead:
            log.error("%s has seen changes that this namespace lacks. Deletions are held.", node)
        return strangers

    # Decisions

    def _needed_blocks(self) -> int:
        return math.ceil(self.map.committed * self.settings.safe_fraction)

    def _awaited_nodes(self) -> str:
        names = [node.ref.name for node in self.nodes.values() if node.is_awaited]
        return f"It has not heard from {', '.join(names[:10])}. " if names else ""

    def _end_start_if_reported(self) -> None:
        if self.starting and self.map.reported >= self._needed_blocks():
            self.starting = False
            log.info("DataNodes have reported the blocks")

    def _may_copy(self) -> bool:
        is_safe_mode = self.starting or self.safe_mode_by_hand
        return not is_safe_mode and not any(node.is_awaited for node in self.nodes.values())

    def _reconsider(self) -> None:
        nodes = self.nodes.values()
        in_doubt = any(node.unknown or node.ahead or node.unchecked for node in nodes)
        self.repair.may_trim = not (in_doubt or self.starting or self.safe_mode_by_hand)

    def _answers(self) -> Iterator[Answer]:
        for node in self.nodes.values():
            if node.ticket is None:
                continue
            delete: list[int] = []
            if node.trimmed or node.doomed:
                delete = self.repair.confirm_trims(node, list(islice(node.trimmed, MAX_DELETIONS)))
                delete += islice(
                    node.doomed, MAX_DELETIONS - len(delete) if self.repair.may_trim else 0
                )
            copies = self._copy_orders(node) if node.copies and self._may_copy() else []
            verify = [b for b in islice(node.to_verify, MAX_VERIFYING) if b not in node.verifying]
            if delete or copies or verify or self.clock >= node.answer_at:
                mark = None if node.ahead else self.mark
                orders = Orders(
                    cluster_id=self.cluster_id,
                    hold_s=self.settings.heartbeat_s,
                    mark=mark,
                    delete=delete,
                    copies=copies,
                    verify=verify,
                )
                yield Answer(node.ticket, orders)
                node.ticket = None

    def _copy_orders(self, node: Node) -> list[CopyOrder]:
        orders = []
        for block_id, size_bytes in node.copies.items():
            if block_id not in node.copying:
                sources = [h.ref for h in self.map.blocks[block_id].holders if h.is_live]
                self._random.shuffle(sources)
                orders.append(CopyOrder(block_id=block_id, size_bytes=size_bytes, sources=sources))
        return orders
