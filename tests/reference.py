"""UFRec and S2PNM as their papers describe them: padded rows, whole matrices, plain autograd.

This shares only the weights with the fast path. Tests compare the two; benchmarks time them.
"""

import torch
from torch.nn import functional as F


def prefixes(histories, horizon, max_len):
    """For each prefix: its user, padded row and length, and the next `horizon` items (-1 past the end)."""
    rows = []
    for user, items in enumerate(histories):
        for t in range(1, len(items)):
            row, future = items[max(t - max_len, 0) : t], items[t : t + horizon]
            rows.append(
                (user, row + [0] * (max_len - len(row)), len(row), future + [-1] * (horizon - len(future)))
            )
    return tuple(map(torch.tensor, zip(*rows, strict=True)))


def encode(model, rows, dropout=0.0):
    """(B, L) rows, padded on the right, to (B, L, D) states."""
    x = F.dropout(
        model.norm(F.embedding(rows, model.items.weight) + model.positions[: rows.shape[1]]), dropout
    )
    for block in model.blocks:
        q, k, v = (part.unflatten(2, (block.heads, -1)).transpose(1, 2) for part in block.qkv(x).chunk(3, 2))
        attended = F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
        x = block.attention_norm(x + F.dropout(block.merge(attended.transpose(1, 2).flatten(2)), dropout))
        x = block.output_norm(x + F.dropout(block.narrow(F.gelu(block.widen(x))), dropout))
    return x


def losses(network, users, rows, lengths, future, dropout=0.0):
    """The mean of each loss, by name, and their weighted sum."""
    table = network.model.items.weight
    states = encode(network.model, rows, dropout)[torch.arange(len(rows)), lengths - 1]
    logits = states @ table.T
    terms = {"next_item": F.cross_entropy(logits, future[:, 0])}
    total = terms["next_item"]
    if "future" not in network.objectives:
        return terms, total

    objective = network.objectives["future"]
    config = objective.config
    whole = future[:, -1] >= 0
    states, users, future = states[whole], users[whole], future[whole]
    if config.supervision:
        log_p = logits.detach()[whole].log_softmax(1)
        entropy = -(log_p.exp() * log_p).sum(1)
        omega = torch.exp(-entropy / config.temperature) if config.uncertainty else 1
        heads = objective.step_heads(states).relu().chunk(config.horizon - 1, 1)
        steps = [
            F.cross_entropy(head @ table.T, future[:, k], reduction="none") for k, head in enumerate(heads, 1)
        ]
        terms["future_supervision"] = (omega * torch.stack(steps).mean(0)).mean()
        total = total + config.supervision * terms["future_supervision"]
    if config.contrast:
        similarity = objective.horizon_head(states) @ F.embedding(future, table).mean(1).T
        own = torch.arange(len(users), device=users.device)
        same_user = (users[:, None] == users) & (own[:, None] != own)
        terms["future_contrast"] = F.cross_entropy(similarity.masked_fill(same_user, -torch.inf), own)
        total = total + config.contrast * terms["future_contrast"]
    return terms, total


def s2pnm_states(model, users, rows, ratings=None):
    """S2PNM from its equations, on (B, L) rows padded on the right: [u, level] (B, L + 1, D + 1), and p."""
    x = F.embedding(rows, model.items.weight)
    if model.reads_ratings:
        x = torch.cat([x, (ratings[..., None] - model.scale.mean) / model.scale.deviation], 2)
    h = model.gru.cell(x.transpose(0, 1))[0].transpose(0, 1)
    g = F.scaled_dot_product_attention(
        (h @ model.attention)[:, None], h[:, None], h[:, None], is_causal=True, scale=1
    )[:, 0]
    c = getattr(torch, model.config.activation)(
        F.linear(torch.cat([h, g, h - g, h * g], 2), model.decoder, model.decoder_bias)
    )
    weights = c.detach().abs().sign() * c.exp()
    posterior = weights / weights.sum(2, keepdim=True).clamp(min=1e-9)
    dynamic = F.pad(posterior @ model.dictionary, (0, 0, 1, 0))  # nothing precedes the first event
    return F.embedding(users, model.users.weight)[:, None] + dynamic, posterior


def s2pnm_error(model, users, rows, ratings):
    """The mean squared error of (B, L) ratings, which are 0 in the padding."""
    states = s2pnm_states(model, users, rows, ratings)[0][:, :-1]
    items = F.embedding(rows, model.items.weight)
    predicted = model.scale.mean + states[..., -1] + items[..., -1] + (states * items)[..., :-1].sum(2)
    return (ratings - predicted)[ratings > 0].square().mean()


def padded(lists):
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in lists], batch_first=True)
