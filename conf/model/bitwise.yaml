# One token for each bit.
defaults: [tiny, _self_]

chunk_bits: 1
batch_tokens: 800
