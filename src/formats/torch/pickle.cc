// The opcodes are those of Python's pickletools, up to protocol 5.
#include "formats/torch/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace stretto::torch {
namespace {

using Kind = Pickled::Kind;
using Items = std::vector<const Pickled*>;

// A byte of pickle makes a value of a hundred bytes. Models of thousands of layers need under a million.
constexpr size_t kMaxValues = size_t{1} << 24;

enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBytes = 'B',
  kShortBytes = 'C',
  kFloat = 'G',
  kInt4 = 'J',
  kInt1 = 'K',
  kInt2 = 'M',
  kNone = 'N',
  kPersistentId = 'Q',
  kReduce = 'R',
  kString = 'T',
  kShortString = 'U',
  kUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kDict = 'd',
  kAppends = 'e',
  kGet = 'h',
  kLongGet = 'j',
  kList = 'l',
  kPut = 'q',
  kLongPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProtocol = 0x80,
  kNewObject = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLong = 0x8a,
  kShortUnicode = 0x8c,
  kLongUnicode = 0x8d,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

struct ElementType {
  std::string_view storage;
  std::string_view name;
  DType dtype;
};

constexpr std::array kElementTypes{
    ElementType{"torch.FloatStorage", "torch.float32", DType::kF32},
    ElementType{"torch.DoubleStorage", "torch.float64", DType::kF64},
    ElementType{"torch.HalfStorage", "torch.float16", DType::kF16},
    ElementType{"torch.BFloat16Storage", "torch.bfloat16", DType::kBF16},
    ElementType{"torch.CharStorage", "torch.int8", DType::kI8},
    ElementType{"torch.ShortStorage", "torch.int16", DType::kI16},
    ElementType{"torch.IntStorage", "torch.int32", DType::kI32},
    ElementType{"torch.LongStorage", "torch.int64", DType::kI64},
    ElementType{"torch.ByteStorage", "torch.uint8", DType::kU8},
    ElementType{"torch.storage.UntypedStorage", "torch.uint8", DType::kU8},
    ElementType{"torch.UInt16Storage", "torch.uint16", DType::kU16},
    ElementType{"torch.UInt32Storage", "torch.uint32", DType::kU32},
    ElementType{"torch.UInt64Storage", "torch.uint64", DType::kU64},
    ElementType{"torch.BoolStorage", "torch.bool", DType::kBool},
};

// These return their first argument, with a type or a flag added that inference has no use for.
constexpr std::array<std::string_view, 7> kWrappers{
    "torch._utils._rebuild_parameter",    "torch._utils._rebuild_parameter_with_state",
    "torch.jit._pickle.restore_type_tag", "torch.jit._pickle.build_intlist",
    "torch.jit._pickle.build_doublelist", "torch.jit._pickle.build_boollist",
    "torch.jit._pickle.build_tensorlist",
};

std::optional<DType> find_dtype(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (type.storage == name || type.name == name) return type.dtype;
  }
  return std::nullopt;
}

const Pickled& item(const Items& items, size_t index, Kind kind) {
  if (index >= items.size() || items[index]->kind != kind) throw invalid("a record has the wrong fields");
  return *items[index];
}

Ints integers(const Pickled& tuple) {
  Ints values;
  for (size_t i = 0; i < tuple.items.size(); ++i) values.push_back(item(tuple.items, i, Kind::kInt).integer);
  return values;
}

class Unpickler {
 public:
  Unpickler(const ZipArchive& archive, const std::string& name, std::deque<Pickled>& values)
      : archive_(archive), name_(name), bytes_(archive.read(name + ".pkl")), rest_(text_of(bytes_)), values_(values) {
    big_endian_ = archive.contains("byteorder") && text_of(archive.read("byteorder")) == "big";
  }

  const Pickled* run() {
    for (auto opcode = Opcode(number(1)); opcode != Opcode::kStop; opcode = Opcode(number(1))) step(opcode);
    return pop();
  }

 private:
  void step(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProtocol: take(1); return;
      case Opcode::kFrame: take(8); return;
      case Opcode::kMark: return marks_.push_back(stack_.size());
      case Opcode::kNone: return push({});
      case Opcode::kTrue:
      case Opcode::kFalse: return push({.kind = Kind::kBool, .integer = opcode == Opcode::kTrue ? 1 : 0});
      case Opcode::kInt1: return push({.kind = Kind::kInt, .integer = number(1)});
      case Opcode::kInt2: return push({.kind = Kind::kInt, .integer = number(2)});
      case Opcode::kInt4: return push({.kind = Kind::kInt, .integer = signed_number(4)});
      case Opcode::kLong: return push({.kind = Kind::kInt, .integer = signed_number(number(1))});
      case Opcode::kFloat:
        return push({.kind = Kind::kFloat, .real = std::bit_cast<double>(__builtin_bswap64(number(8)))});
      case Opcode::kShortBytes:
      case Opcode::kShortString:
      case Opcode::kShortUnicode: return push_string(number(1));
      case Opcode::kBytes:
      case Opcode::kString:
      case Opcode::kUnicode: return push_string(number(4));
      case Opcode::kLongUnicode: return push_string(number(8));
      case Opcode::kEmptyTuple: return push({.kind = Kind::kTuple});
      case Opcode::kTuple1: return push({.kind = Kind::kTuple, .items = pop(1)});
      case Opcode::kTuple2: return push({.kind = Kind::kTuple, .items = pop(2)});
      case Opcode::kTuple3: return push({.kind = Kind::kTuple, .items = pop(3)});
      case Opcode::kTuple: return push({.kind = Kind::kTuple, .items = pop_to_mark()});
      case Opcode::kEmptySet:
      case Opcode::kEmptyList: return push({.kind = Kind::kList});
      case Opcode::kList: return push({.kind = Kind::kList, .items = pop_to_mark()});
      case Opcode::kAppend: return extend(Kind::kList, pop(1));
      case Opcode::kAddItems:
      case Opcode::kAppends: return extend(Kind::kList, pop_to_mark());
      case Opcode::kEmptyDict: return push({.kind = Kind::kDict});
      case Opcode::kDict: return make_dict(pop_to_mark());
      case Opcode::kSetItem: return extend(Kind::kDict, pop(2));
      case Opcode::kSetItems: return extend(Kind::kDict, pop_to_mark());
      case Opcode::kPut: return remember(number(1));
      case Opcode::kLongPut: return remember(number(4));
      case Opcode::kMemoize: return remember(std::ssize(memo_));
      case Opcode::kGet: return recall(number(1));
      case Opcode::kLongGet: return recall(number(4));
      case Opcode::kGlobal: return read_global();
      case Opcode::kStackGlobal: return make_global(pop(2));
      case Opcode::kNewObject:
      case Opcode::kReduce: return reduce(pop(2));
      case Opcode::kBuild: return build(pop());
      case Opcode::kPersistentId: return load_storage(pop()->items);
      case Opcode::kStop: break;
    }
    throw invalid("{:#04x} is not an opcode that PyTorch writes", static_cast<int>(opcode));
  }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw invalid("it ends too soon");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  int64_t number(int64_t size) {
    uint64_t value = 0;
    for (int shift = 0; const char byte : take(size)) {
      value |= uint64_t{static_cast<uint8_t>(byte)} << shift;
      shift += 8;
    }
    return static_cast<int64_t>(value);
  }
  int64_t signed_number(int64_t size) {
    if (size > 8) throw invalid("an integer has more than 64 bits");
    const int64_t spare = 64 - (8 * size);
    return size == 0 ? 0 : (number(size) << spare) >> spare;
  }
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  void push(Pickled value) {
    if (values_.size() >= kMaxValues) throw over_limit("it holds more than {} values", kMaxValues);
    stack_.push_back(&values_.emplace_back(std::move(value)));
  }
  void push_string(int64_t size) { push({.kind = Kind::kString, .text = std::string(take(size))}); }
  Pickled& top() {
    if (stack_.empty()) throw invalid("an opcode lacks its operands");
    // Every value lies in `values_`, which this reader is still filling.
    return const_cast<Pickled&>(*stack_.back());
  }
  Items pop(size_t count) {
    if (count > stack_.size()) throw invalid("an opcode lacks its operands");
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  const Pickled* pop() { return pop(1)[0]; }
  Items pop_to_mark() {
    if (marks_.empty()) throw invalid("an opcode lacks its operands");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void remember(int64_t index) { memo_[index] = &top(); }
  void recall(int64_t index) {
    const auto found = memo_.find(index);
    if (found == memo_.end()) throw invalid("it refers to value {}, which it has not stored", index);
    stack_.push_back(found->second);
  }

  void extend(Kind kind, const Items& items) {
    Pickled& container = top();
    if (container.kind == Kind::kObject) return;  // A subclass of list or dict, which no model holds.
    if (container.kind != kind || (kind == Kind::kDict && items.size() % 2 != 0)) {
      throw invalid("items are added to a value that cannot hold them");
    }
    container.items.insert(container.items.end(), items.begin(), items.end());
  }
  void make_dict(const Items& items) {
    push({.kind = Kind::kDict});
    extend(Kind::kDict, items);
  }

  void push_global(std::string_view module, std::string_view name) {
    constexpr size_t kMaxName = 4096;  // Each object repeats its class's name.
    if (module.size() + name.size() > kMaxName) throw invalid("a class has a name of over {} bytes", kMaxName);
    push({.kind = Kind::kGlobal, .text = fmt::format("{}.{}", module, name)});
  }
  void read_global() {
    const std::string_view module = line();
    push_global(module, line());
  }
  void make_global(const Items& parts) {
    push_global(item(parts, 0, Kind::kString).text, item(parts, 1, Kind::kString).text);
  }

  void build(const Pickled* state) {
    // The state of anything else is attributes such as a state dict's `_metadata`.
    if (top().kind == Kind::kObject) top().state = state;
  }

  void reduce(const Items& call) {
    const std::string& function = call[0]->text;
    // TorchScript gives an enum its value without a tuple around it.
    const Items single{call[1]};
    const Items& arguments = call[1]->kind == Kind::kTuple ? call[1]->items : single;
    constexpr size_t kMaxArguments = 64;
    if (arguments.size() > kMaxArguments) throw invalid("a call has {} arguments", arguments.size());
    if (call[0]->kind != Kind::kGlobal) throw invalid("it calls something that is no class or function");
    if (function == "collections.OrderedDict" && arguments.empty()) return push({.kind = Kind::kDict});
    if (std::ranges::count(kWrappers, function) > 0 && !arguments.empty()) return stack_.push_back(arguments[0]);
    if (function.starts_with("torch._utils._rebuild_tensor") && rebuild_tensor(function, arguments)) return;
    push({.kind = Kind::kObject, .text = function, .items = arguments});
  }

  // (storage, offset, shape, strides, requires_grad, hooks), and in version 3 the element type.
  bool rebuild_tensor(std::string_view function, const Items& arguments) {
    if (arguments.empty() || arguments[0]->kind != Kind::kStorage) return false;
    StoredTensor tensor = *arguments[0]->tensor;
    tensor.offset = item(arguments, 1, Kind::kInt).integer;
    constexpr size_t kMaxRank = 64;
    if (item(arguments, 2, Kind::kTuple).items.size() > kMaxRank ||
        item(arguments, 3, Kind::kTuple).items.size() > kMaxRank) {
      throw invalid("a tensor has over {} axes", kMaxRank);
    }
    tensor.shape = integers(*arguments[2]);
    tensor.strides = integers(*arguments[3]);
    // Flags such as {"neg": True} say that the elements are not those stored.
    const size_t flags = function.ends_with("_v3") ? 7 : 6;
    if (flags < arguments.size() && !arguments[flags]->items.empty()) {
      throw unsupported("a tensor is a lazily negated or conjugated view; save a clone of it");
    }
    if (function.ends_with("_v3")) {
      const std::optional<DType> dtype = find_dtype(item(arguments, 6, Kind::kGlobal).text);
      if (!dtype) return false;
      tensor.dtype = *dtype;
    }
    push({.kind = Kind::kTensor, .tensor = std::make_shared<StoredTensor>(std::move(tensor))});
    return true;
  }

  // ("storage", class, key, device, count). The bytes are the same whichever device they were saved from.
  void load_storage(const Items& id) {
    const std::string& type = item(id, 1, Kind::kGlobal).text;
    const std::optional<DType> dtype = find_dtype(type);
    if (!dtype) return push({.kind = Kind::kObject, .text = type});
    StoredTensor storage{.key = fmt::format("{}/{}", name_, item(id, 2, Kind::kString).text)};
    if (!storages_.contains(storage.key)) storages_[storage.key] = archive_.read(storage.key);
    storage.storage = storages_[storage.key];
    storage.big_endian = big_endian_;
    storage.dtype = *dtype;
    push({.kind = Kind::kStorage, .tensor = std::make_shared<StoredTensor>(std::move(storage))});
  }

  const ZipArchive& archive_;
  const std::string& name_;
  Blob bytes_;
  std::string_view rest_;
  std::deque<Pickled>& values_;
  bool big_endian_;
  Items stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, const Pickled*> memo_;
  std::map<std::string, Blob> storages_;
};

}  // namespace

Pickle::Pickle(const ZipArchive& archive, const std::string& name) {
  try {
    root_ = Unpickler(archive, name, values_).run();
  } catch (const Error& error) {
    throw error.within(fmt::format("cannot read {}", quote(name + ".pkl")));
  }
}

}  // namespace stretto::torch
