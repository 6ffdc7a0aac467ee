tokenizer: {name: tokenizer.json, pad_token: "<|endoftext|>"}
corpora:
  first: {files: raw/a.jsonl, max_rejected: 0.5}
  second: {files: raw/b.jsonl, max_rejected: 0.5}
datasets:
  pretrain: {sources: [first, second], seq_len: 3, sequences_per_shard: 4, format: megatron}
  packed: {sources: [first, second], seq_len: 7, packing: best_fit, format: megatron}
