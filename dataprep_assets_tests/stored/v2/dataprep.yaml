tokenizer: {name: tokenizer.json, pad_token: "<|padding|>"}
corpora:
  web:
    files: raw/web
    max_rejected: 0.5
    clean: {gopher_quality: {min_words: 10}, pii: true, repeated: {min_chars: 150}}
  crawl:
    files: raw/crawl.warc
    clean: {gopher_quality: {min_words: 10}, language: {assume: de, thresholds: thresholds}}
  books: {files: raw/books}
  code: {files: raw/code, read_as: text, clean: {recipe: code}, repository: folder, fim: 0.5}
scorers:
  german: {good: [crawl], bad: [web]}
  liked: {python: "rules.py:liked"}
instruct:
  chat: {files: raw/chat.jsonl, chat_template: chatml, clean: {pii: true}}
  preferences: {files: raw/preferences.jsonl, chat_template: chatml}
datasets:
  pretrain:
    sources:
      web:
        where: "percentile(liked) > 0 AND german < 0.9 AND licence = 'open'"
        repeat: "CASE WHEN liked >= 100 THEN 2 ELSE 1 END"
    dedup: near
    decontaminate: evaluations.jsonl
    validation: 0.2
    seq_len: 63
    last_sequence: pad
  large: {sources: [books], format: npy, seq_len: 63, segment_tokens: 400, keep_builds: 1}
  repositories: {sources: [code], format: megatron, seq_len: 63}
  texts: {sources: [web, crawl], format: documents}
  sft: {sources: [chat], dedup: prompt, seq_len: 127}
  dpo: {sources: [preferences], format: pairs}
  kto: {sources: [preferences], format: labelled}
  rl: {sources: [chat], format: prompts, fields: [number]}
entropies:
  crawl: {dim: 32, layers: 1, steps: 2, threshold: 5}
finetunes:
  assistant: {train_yaml: finetune.yaml}
image_text:
  pictures: {files: raw/pictures.tar}
