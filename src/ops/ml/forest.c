// Reading and checking tree ensembles, in time linear in their size.
#include "ops/ml/forest.h"

#include <math.h>
#include <stdio.h>

#include "ops/text/lookup.h"

// In the order of TreeEnsemble's numbers for them.
static const char MODES[] =
    "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ BRANCH_MEMBER LEAF";
enum { MEMBER = 6, LEAF };
static const uint8_t TRUE_WHEN[] = {
    LN_LESS | LN_EQUAL,   LN_LESS, LN_GREATER | LN_EQUAL, LN_GREATER, LN_EQUAL,
    LN_LESS | LN_GREATER, LN_EQUAL};

static const ln_tensor *numbers_in(ln_config *config, const char *name) {
  const ln_tensor *tensor = ln_attr_tensor(config, name);
  if (!tensor || ln_type_in(tensor->type, LN_NUMBERS)) return tensor;
  ln_error_set(LN_INVALID_MODEL, "attribute '%s' does not hold numbers", name);
  return NULL;
}

const ln_tensor *ln_attr_reals(ln_config *config, const char *name) {
  char other[32];
  snprintf(other, sizeof other, "%s_as_tensor", name);
  const ln_tensor *values = numbers_in(config, other);
  if (!values || !values->count) values = ln_attr_floats(config, name);
  return values && values->count ? values : NULL;
}

static size_t count_of(const ln_tensor *list) { return list ? list->count : 0; }

static const ln_tensor *counted(const ln_tensor *list, const char *name, size_t count) {
  if (count_of(list) != count) {
    ln_error_set(LN_INVALID_MODEL, "attribute '%s' has %zu values, expected %zu", name,
                 count_of(list), count);
  }
  return list;
}

static const ln_tensor *ints(ln_config *config, const char *name, size_t count) {
  return counted(ln_attr_ints(config, name), name, count);
}

// An index below `limit`. On failure it is 0, so reading may go on until the next check.
static uint32_t index_at(const ln_tensor *list, size_t i, size_t limit, const char *what) {
  int64_t index = ln_int_at(list, i);
  if (index >= 0 && index < (int64_t)limit) return (uint32_t)index;
  ln_error_set(LN_INVALID_MODEL, "%s %lld is out of range", what, (long long)index);
  return 0;
}

// The lists that both forms have, with a value for each node.
typedef struct {
  const ln_tensor *features, *missing_is_true, *children[2];
  size_t count;
} node_lists;

static node_lists read_node_lists(ln_config *config) {
  const char *missing = "nodes_missing_value_tracks_true";
  node_lists lists = {ln_attr_ints(config, "nodes_featureids")};
  lists.count = count_of(lists.features);
  if (count_of(ln_attr_ints(config, missing))) {
    lists.missing_is_true = ints(config, missing, lists.count);
  }
  lists.children[0] = ints(config, "nodes_falsenodeids", lists.count);
  lists.children[1] = ints(config, "nodes_truenodeids", lists.count);
  return lists;
}

static bool allocate(ln_forest *forest, ln_arena *arena, size_t nodes, size_t roots, size_t votes) {
  if (ln_failed()) return false;
  forest->nodes = ln_arena_alloc(arena, nodes, sizeof *forest->nodes);
  forest->roots = ln_arena_alloc(arena, roots, sizeof(ln_tree_node *));
  forest->votes = ln_arena_alloc(arena, votes, sizeof *forest->votes);
  if (ln_failed()) return false;
  forest->node_count = nodes;
  forest->vote_count = votes;
  forest->predictor.feature_count = 1; // a leaf reads the first, to no effect
  for (ln_tree_node *node = forest->nodes; nodes--; node++) node->next[0] = node->next[1] = node;
  return true;
}

static ln_tree_node *make_branch(ln_forest *forest, const node_lists *lists, size_t i, size_t mode,
                                 const ln_tensor *thresholds) {
  ln_tree_node *node = &forest->nodes[i];
  node->threshold = ln_float_at(thresholds, i);
  node->feature = index_at(lists->features, i, INT32_MAX, "feature");
  node->true_when = TRUE_WHEN[mode];
  if (lists->missing_is_true && ln_int_at(lists->missing_is_true, i)) {
    node->true_when |= LN_UNORDERED;
  }
  forest->predictor.feature_count = ln_max(forest->predictor.feature_count, node->feature + 1);
  return node;
}

static bool is_branch(const ln_tree_node *node) { return node->true_when != 0; }

// Removes nodes that nothing leads to until none is left, which fails only for a loop. Branches
// may share a child.
static bool check_for_loops(const ln_forest *forest, uint32_t *parents, uint32_t *queue,
                            size_t *orphans) {
  size_t queued = 0;
  for (size_t i = 0; i < forest->node_count; i++) {
    const ln_tree_node *node = &forest->nodes[i];
    for (int side = 0; is_branch(node) && side < 2; side++) {
      parents[node->next[side] - forest->nodes]++;
    }
  }
  for (size_t i = 0; i < forest->node_count; i++) {
    if (!parents[i]) queue[queued++] = (uint32_t)i;
  }
  *orphans = queued;
  for (size_t i = 0; i < queued; i++) {
    const ln_tree_node *node = &forest->nodes[queue[i]];
    for (int side = 0; is_branch(node) && side < 2; side++) {
      uint32_t child = (uint32_t)(node->next[side] - forest->nodes);
      if (!--parents[child]) queue[queued++] = child;
    }
  }
  return queued == forest->node_count || ln_invalid("a tree's branches form a loop");
}

// The nodes without a parent, in order, or NULL if there is a loop.
static const uint32_t *find_orphans(const ln_forest *forest, ln_arena *work, size_t *count) {
  uint32_t *parents = ln_failed() ? NULL : ln_arena_alloc(work, forest->node_count, 8);
  if (!parents) return NULL;
  uint32_t *queue = parents + forest->node_count;
  return check_for_loops(forest, parents, queue, count) ? queue : NULL;
}

// ---- By id

static ln_tree_node *node_named(ln_forest *forest, const ln_lookup *names, const ln_tensor *trees,
                                const ln_tensor *nodes, size_t i) {
  int64_t name[2] = {ln_int_at(trees, i), ln_int_at(nodes, i)};
  size_t found = ln_lookup_find(names, &(ln_tensor){.type = LN_INT64, .data = name}, 0, 1);
  if (found != LN_NOT_FOUND) return &forest->nodes[found];
  ln_error_set(LN_INVALID_MODEL, "tree %lld has no node %lld", (long long)name[0],
               (long long)name[1]);
  return NULL;
}

// Sorts the votes by leaf. Those for branches are dropped: older converters wrote such.
static bool read_votes(ln_forest *forest, ln_config *config, const ln_lookup *names) {
  static const char *const attributes[2][4] = {
      {"target_treeids", "target_nodeids", "target_ids", "target_weights"},
      {"class_treeids", "class_nodeids", "class_ids", "class_weights"}};
  const char *const *name = attributes[config->variant];
  size_t count = forest->vote_count;
  const ln_tensor *trees = ints(config, name[0], count), *nodes = ints(config, name[1], count);
  const ln_tensor *targets = ints(config, name[2], count);
  const ln_tensor *weights = counted(ln_attr_reals(config, name[3]), name[3], count);
  for (size_t i = 0; i < count && !ln_failed(); i++) {
    ln_tree_node *leaf = node_named(forest, names, trees, nodes, i);
    if (leaf && !is_branch(leaf)) leaf->votes.count++;
  }
  uint32_t end = 0;
  for (size_t i = 0; i < forest->node_count; i++) {
    ln_tree_node *leaf = &forest->nodes[i];
    if (!is_branch(leaf)) leaf->votes.first = end += leaf->votes.count;
  }
  forest->vote_count = end;
  for (size_t i = count; i-- && !ln_failed();) {
    ln_tree_node *leaf = node_named(forest, names, trees, nodes, i);
    if (!leaf || is_branch(leaf)) continue;
    forest->votes[--leaf->votes.first] =
        (ln_vote){.weight = ln_float_at(weights, i),
                  .target = index_at(targets, i, forest->predictor.score_count, "target")};
  }
  return !ln_failed();
}

// A tree's root is the first of its nodes that has no parent.
static bool find_roots(ln_forest *forest, ln_arena *work, const ln_tensor *trees) {
  size_t count;
  const uint32_t *orphans = find_orphans(forest, work, &count);
  ln_lookup lookup;
  bool *rooted = ln_arena_alloc(work, forest->node_count, sizeof *rooted);
  if (!orphans || !rooted || !ln_lookup_build(&lookup, work, trees)) return false;
  for (size_t i = 0; i < count; i++) {
    size_t tree = ln_lookup_find(&lookup, trees, orphans[i], 1);
    if (!rooted[tree]) forest->roots[forest->root_count++] = &forest->nodes[orphans[i]];
    rooted[tree] = true;
  }
  return true;
}

static bool read_by_id(ln_forest *forest, ln_config *config, ln_arena *work) {
  node_lists lists = read_node_lists(config);
  size_t count = lists.count, tree_limit = 0;
  const ln_tensor *trees = ints(config, "nodes_treeids", count);
  const ln_tensor *ids = ints(config, "nodes_nodeids", count);
  const ln_tensor *modes = counted(ln_attr_strings(config, "nodes_modes"), "nodes_modes", count);
  const ln_tensor *values = counted(ln_attr_reals(config, "nodes_values"), "nodes_values", count);
  size_t votes = count_of(ln_attr_ints(config, config->variant ? "class_ids" : "target_ids"));
  int64_t *pairs = ln_arena_alloc(work, count, 2 * sizeof *pairs);
  if (ln_failed()) return false;
  for (size_t i = 0; i < count; i++) {
    pairs[2 * i] = ln_int_at(trees, i);
    pairs[2 * i + 1] = ln_int_at(ids, i);
    tree_limit += !i || pairs[2 * i] != pairs[2 * i - 2];
  }
  ln_lookup names = {.keys = &(ln_tensor){.type = LN_INT64, .data = pairs},
                     .first = 0,
                     .width = 2,
                     .count = count};
  if (!allocate(forest, config->arena, count, tree_limit, votes)) return false;
  if (!ln_lookup_index(&names, work)) return false;
  for (size_t i = 0; i < count && !ln_failed(); i++) {
    if (node_named(forest, &names, trees, ids, i) != &forest->nodes[i]) {
      return ln_invalid("tree %lld has node %lld twice", (long long)pairs[2 * i],
                        (long long)pairs[2 * i + 1]);
    }
    const char *word = ln_string_text(ln_string_at(modes, i));
    int mode = ln_word_index(MODES, word);
    if (mode < 0 || mode == MEMBER) return ln_invalid("nodes_modes holds '%s'", word);
    if (mode == LEAF) continue;
    ln_tree_node *node = make_branch(forest, &lists, i, (size_t)mode, values);
    for (int side = 0; side < 2; side++) {
      node->next[side] = node_named(forest, &names, trees, lists.children[side], i);
    }
  }
  return read_votes(forest, config, &names) && (!count || find_roots(forest, work, trees));
}

bool ln_forest_read_by_id(ln_forest *forest, ln_config *config) {
  ln_arena work = {0};
  bool succeeded = read_by_id(forest, config, &work);
  ln_arena_clear(&work);
  return succeeded;
}

// ---- By position

// A test for membership becomes a chain of tests for equality. `links` has a node for each value.
static bool chain_members(ln_tree_node *node, ln_tree_node *links, const ln_tensor *members,
                          size_t *next) {
  if (*next >= count_of(members)) return ln_invalid("membership_values has too few sets");
  const ln_tree_node whole = *node;
  node->next[1] = whole.true_when & LN_UNORDERED ? whole.next[1] : whole.next[0];
  node->true_when = LN_UNORDERED;
  node->threshold = 0;
  for (; *next < members->count && !isnan(ln_float_at(members, *next)); ++*next) {
    ln_tree_node *link = &links[*next];
    *link = whole;
    link->threshold = ln_float_at(members, *next);
    node->next[0] = link;
    node = link;
  }
  ++*next;
  return true;
}

bool ln_forest_read_by_position(ln_forest *forest, ln_config *config) {
  node_lists lists = read_node_lists(config);
  size_t count = lists.count, next_member = 0;
  const ln_tensor *to_leaf[2] = {ints(config, "nodes_falseleafs", count),
                                 ints(config, "nodes_trueleafs", count)};
  const ln_tensor *modes = counted(numbers_in(config, "nodes_modes"), "nodes_modes", count);
  const ln_tensor *splits = counted(numbers_in(config, "nodes_splits"), "nodes_splits", count);
  const ln_tensor *members = numbers_in(config, "membership_values");
  const ln_tensor *weights = numbers_in(config, "leaf_weights");
  const ln_tensor *roots = ln_attr_ints(config, "tree_roots");
  size_t leaf_count = count_of(weights);
  const ln_tensor *targets = ints(config, "leaf_targetids", leaf_count);
  size_t total = ln_size_add(count + leaf_count, count_of(members));
  if (!allocate(forest, config->arena, total, count_of(roots), leaf_count)) return false;
  ln_tree_node *leaves = forest->nodes + count;
  for (size_t i = 0; i < leaf_count; i++) {
    leaves[i].votes.first = (uint32_t)i;
    leaves[i].votes.count = 1;
    forest->votes[i] =
        (ln_vote){.weight = ln_float_at(weights, i),
                  .target = index_at(targets, i, forest->predictor.score_count, "target")};
  }
  for (size_t i = 0; i < count; i++) {
    size_t mode = index_at(modes, i, LEAF, "mode");
    ln_tree_node *node = make_branch(forest, &lists, i, mode, splits);
    for (int side = 0; side < 2; side++) {
      node->next[side] = ln_int_at(to_leaf[side], i)
                             ? &leaves[index_at(lists.children[side], i, leaf_count, "leaf")]
                             : &forest->nodes[index_at(lists.children[side], i, count, "node")];
    }
    if (mode == MEMBER && !chain_members(node, leaves + leaf_count, members, &next_member)) break;
  }
  for (; forest->root_count < count_of(roots); forest->root_count++) {
    size_t root = index_at(roots, forest->root_count, count, "root");
    forest->roots[forest->root_count] = &forest->nodes[root];
  }
  ln_arena work = {0};
  bool acyclic = find_orphans(forest, &work, &count);
  ln_arena_clear(&work);
  return acyclic;
}
