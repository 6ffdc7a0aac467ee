# An example that downloads nothing. Most of its text comes from the Python that dataprep runs on.
output: out
tokenizer: mistral-tekken

corpora:
  help:                       # Python's help topics, as Parquet
    files: raw/help
    text: [title, body]
  code:                       # the standard library's source, as compressed JSONL
    files: raw/code           # or a pattern, such as raw/code/*.jsonl.zst
    clean: {recipe: code}     # StarCoder2's filters, and stand-ins for secrets and addresses
  notes:                      # its docstrings, as web pages in a crawler's archive
    files: raw/crawl/*.warc.gz
    clean:                    # the data card shows what each rule drops
      recipe: fineweb
      language: {assume: en}  # for a real crawl, leave this out: a model then finds the language
      gopher_quality: {min_words: 30, min_alpha_word_ratio: 0.7}
      c4: {min_sentences: 3}
  articles:                   # English and German, each judged by its own rules
    files: raw/articles
    clean:
      recipe: fineweb
      language:
        keep: [en, de]
        model: languages/model.bin   # a toy; leave out this line and the next for a real crawl
        thresholds: languages

groups:                       # two names for one corpus, so that each can have a weight
  english: [articles]
  german: [articles]

datasets:
  pretrain:
    sources:
      help: {weight: 1, max_epochs: 3}   # small, so it is repeated to fill its share
      code: {weight: 4}
    keep: {tokens: 1M}        # or {documents: 500}, {fraction: 0.5}; default: everything
    validation: 0.05          # held out by content, as shards of its own
    dedup: exact
    decontaminate:            # leave out documents that share 13 words with these
      files: raw/chat/strings.json
      text: output
    seq_len: 2048             # a sequence holds seq_len + 1 ids
    sequences_per_shard: 256
    format: json              # or txt, json.gz, npy, megatron, llmc, documents
    seed: 0
  prose:
    sources: [notes]
    dedup: near
    seq_len: 512
  bilingual:
    sources:
      english: {where: "language = 'en'", weight: 2}
      german: {where: "language = 'de'", weight: 1}
    seq_len: 64

entropies:
  help:                       # with no `model`, a small one is trained: here a very small one
    dim: 32
    steps: 100

instruct:
  chat:                       # questions on built-in functions, answered by their docstrings
    files: raw/chat           # as ShareGPT and Alpaca files, which are converted

finetunes:
  assistant:
    train_yaml: finetune.yaml

image_text:
  pictures:                   # the same names as images, with captions, for ImageTextLoader
    files: raw/pictures

schedule: "0 2 * * *"         # besides the sensor, build every night at 02:00 UTC
