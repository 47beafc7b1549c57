#!/usr/bin/env bash
# Exact mode on two hosts ends on the bits of one rank. Usage: two_hosts_test.sh LOCKSTEP
set -euo pipefail
lockstep=$1
source_dir=$(realpath "$(dirname "$0")/../..")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

cat >config.json <<'END'
{"model_type": "llama", "vocab_size": 257, "hidden_size": 48, "intermediate_size": 101, "num_hidden_layers": 3,
 "num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": true}
END
seq 5000 >numbers.txt
cat >run.toml <<'END'
model.source = "config.json"
data = {train = "numbers.txt", tokenizer = "bytes", seq_len = 32}
train = {steps = 6, global_batch = 4, exact = true, precision = "bf16", threads = 1}
END

# Open MPI leaks.
ASAN_OPTIONS=detect_leaks=0 "$source_dir/scripts/two_hosts.sh" \
  "$lockstep" train run.toml --set output.dir=two --set parallel.zero=3
"$lockstep" train run.toml --set output.dir=one
for run in one two; do
  "$lockstep" export $run $run-model
  grep -oE '"(loss|grad_norm)": ?[^,]+' $run/metrics.jsonl >$run-numbers
done

[[ $(grep -cE '"ranks": ?2' two/metrics.jsonl) == 6 && $(sort -u two-numbers | wc -l) == 12 ]]
cmp one-numbers two-numbers
cmp one-model/model.safetensors two-model/model.safetensors
