tokenizer: {name: tokenizer.json, pad_token: "<|endoftext|>"}
corpora:
  web:
    files: [raw/a.jsonl, raw/b.csv]
    max_rejected: 0.5
    clean: {gopher_quality: {min_words: 10}, pii: true}
datasets:
  pretrain:
    sources: [web]
    where: score > 0
    dedup: near
    decontaminate: evaluations.jsonl
    validation: 0.3
    seq_len: 31
  anneal: {sources: [web], after: pretrain, packing: best_fit, format: npy, seq_len: 63, validation: 0}
  whole: {sources: [web], format: megatron, seq_len: 63}
  flat: {sources: [web], format: llmc, seq_len: 63}
  texts: {sources: [web], format: documents, fields: [score]}
  sft: {sources: [chat], seq_len: 127}
entropies:
  web: {dim: 32, layers: 1, steps: 2, threshold: 5, patch_lengths: true}
instruct:
  chat: {files: [chat.jsonl, preferences.jsonl], tokenizer: model}
  plain: {files: chat.jsonl}
finetunes:
  assistant: {train_yaml: finetune.yaml}
image_text:
  pictures: {files: pictures.tar}
