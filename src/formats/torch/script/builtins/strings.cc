// The builtins on strings. As in TorchScript, a string is bytes, and only ASCII letters have a case.
#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

constexpr std::string_view kBlanks = " \n\t\f\v\r";
constexpr size_t kBytesPerStep = 16;

std::string spell_float(double value) {
  std::string digits = fmt::format("{:.17g}", value);
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + "." : digits;
}

/// Collects text, and between it the values that are not known yet.
class Writer {
 public:
  explicit Writer(Machine& m) : m_(m) {}

  void put(std::string_view characters) {
    m_.spend(characters.size() / kBytesPerStep);
    tail_ += characters;
  }

  void write(const Item& value) {
    const Machine::Descent descent(m_);
    if (const auto* string = value.as<std::string>()) return put(*string);
    if (const auto* flag = value.as<bool>()) return put(*flag ? "True" : "False");
    if (const auto* real = value.as<double>()) return put(spell_float(*real));
    if (is_constant_number(value)) return put(to_string(*value.as<Dim>()));
    if (value.is<None>() || value.is<Device>()) return put(value.is<None>() ? "None" : "cpu");
    if (const auto* global = as_object<Global>(value)) return put(global->name);
    if (const auto* message = as_object<Message>(value)) return write_all(message->pieces, "", "", "");
    if (value.is<List>()) return write_all(*value.elements(), "[", ", ", "]");
    if (value.is<Tuple>()) return write_all(*value.elements(), "(", ", ", value.elements()->size() == 1 ? ",)" : ")");
    pieces_.emplace_back(std::exchange(tail_, {}));
    pieces_.push_back(value);
  }

  void write_all(const Items& values, std::string_view open, std::string_view separator, std::string_view close) {
    put(open);
    for (const Item& value : values) {
      if (&value != values.data()) put(separator);
      write(value);
    }
    put(close);
  }

  Item finish() && {
    if (pieces_.empty()) return std::move(tail_);
    pieces_.emplace_back(std::move(tail_));
    return make_object<Message>(std::move(pieces_));
  }

 private:
  Machine& m_;
  Items pieces_;
  std::string tail_;
};

std::string spell(Machine& m, const Item& value) {
  Writer writer(m);
  writer.write(is_constant_number(value) || value.is<std::string>() ? value : m.settle(value, "a number in a string"));
  return *std::move(writer).finish().as<std::string>();
}

// Only "{}" is a field.
Item format(Machine& m, const Items& in) {
  const std::string pattern = text(m, in[0]);
  std::string_view rest = pattern;
  Writer writer(m);
  for (size_t next = 1, field = 0; (field = rest.find("{}")) != std::string_view::npos; ++next) {
    if (next == in.size()) throw invalid("the format {} has too few arguments", quote(pattern));
    writer.put(rest.substr(0, field));
    writer.write(in[next]);
    rest.remove_prefix(field + 2);
  }
  writer.put(rest);
  return std::move(writer).finish();
}

Item percent_format(Machine& m, const Items& in) {
  const std::string pattern = text(m, in[0]);
  Items arguments = in.size() == 2 && in[1].is<Tuple>() ? elements(m, in[1]) : Items(in.begin() + 1, in.end());
  std::string fields;
  for (size_t i = 0, next = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%' || pattern[++i] == '%') {
      fields += pattern[i];
      continue;
    }
    if (std::string_view("cdeEfFis").find(pattern[i]) == std::string_view::npos) {
      throw invalid("the format {} has a field that TorchScript does not know", quote(pattern));
    }
    fields += "{}";
    if (next == arguments.size()) break;
    Item& argument = arguments[next++];
    if (const auto* real = argument.as<double>(); real != nullptr && pattern[i] != 's') {
      const bool is_whole = pattern[i] == 'c' || pattern[i] == 'd' || pattern[i] == 'i';
      argument = is_whole ? m.call("aten::Int", {*real})
                          : Item(fmt::format(fmt::runtime(std::string("{:") + pattern[i] + '}'), *real));
    }
  }
  arguments.insert(arguments.begin(), fields);
  return format(m, arguments);
}

Item concatenate(Machine& m, const Items& in) { return format(m, {std::string("{}{}"), in[0], in[1]}); }

Item join(Machine& m, const Items& in) {
  Writer writer(m);
  writer.write_all(elements(m, in[1]), "", text(m, in[0]), "");
  return std::move(writer).finish();
}

Item characters(Machine& m, const Items& in) {
  Items items;
  const std::string string = text(m, in[0]);
  m.spend(string.size());
  for (const char c : string) items.emplace_back(std::string(1, c));
  return make_list(std::move(items));
}

Item get(Machine& m, const Items& in) {
  const std::string string = text(m, in[0]);
  return string.substr(position(m, in[1], string.size()), 1);
}

Item slice(Machine& m, const Items& in) {
  const std::string string = text(m, in[0]);
  std::string part;
  for (const int64_t i : slice_positions(m, in, string.size())) part += string[i];
  return part;
}

/// At worst, a search compares each character of one with each of the other.
void spend_on_search(Machine& m, std::string_view string, std::string_view wanted) {
  m.spend(string.size() * wanted.size() / (kBytesPerStep * kBytesPerStep));
}

/// The part that a search looks in, and where it starts: (string, wanted, start = 0, end = -1).
std::pair<std::string, int64_t> searched(Machine& m, const Items& in) {
  const std::string string = text(m, in[0]);
  const auto bound = [&](size_t index, int64_t fallback, int64_t past) {
    const int64_t value = index < in.size() ? m.integer(in[index], "a bound of a search") : fallback;
    return std::clamp<int64_t>(value < 0 ? value + std::ssize(string) + past : value, 0, std::ssize(string));
  };
  const int64_t start = bound(2, 0, 0);
  spend_on_search(m, string, text(m, in[1]));
  return {string.substr(start, std::max<int64_t>(bound(3, -1, 1) - start, 0)), start};
}

template <bool Backwards>
Item find(Machine& m, const Items& in) {
  const auto [part, start] = searched(m, in);
  const size_t found = Backwards ? part.rfind(text(m, in[1])) : part.find(text(m, in[1]));
  return found == std::string::npos ? -1 : start + static_cast<int64_t>(found);
}

Item contains(Machine& m, const Items& in) { return !identical(find<false>(m, in), -1); }
Item starts_with(Machine& m, const Items& in) { return searched(m, in).first.starts_with(text(m, in[1])); }
Item ends_with(Machine& m, const Items& in) { return searched(m, in).first.ends_with(text(m, in[1])); }

// (string, separator = None, most = -1). Without a separator, runs of blanks separate.
Item split(Machine& m, const Items& in) {
  const bool on_blanks = in.size() < 2 || in[1].is<None>();
  const std::string separator = on_blanks ? " " : text(m, in[1]);
  if (separator.empty()) throw invalid("the separator is empty");
  const std::string string = searched(m, {in[0], separator}).first;
  const int64_t most = in.size() > 2 ? m.integer(in[2], "the number of splits") : -1;
  Items parts;
  for (size_t start = 0; start <= string.size(); m.spend(1)) {
    const size_t next = on_blanks ? string.find_first_of(kBlanks, start) : string.find(separator, start);
    const size_t end = std::ssize(parts) == most ? string.size() : std::min(next, string.size());
    if (!on_blanks || end > start) parts.emplace_back(string.substr(start, end - start));
    start = end + separator.size();
  }
  return make_list(std::move(parts));
}

// (string, old, new, most = -1)
Item replace(Machine& m, const Items& in) {
  return join(m, {in[2], split(m, {in[0], in[1], in.size() > 3 ? in[3] : -1})});
}

template <bool Left, bool Right>
Item strip(Machine& m, const Items& in) {
  std::string string = text(m, in[0]);
  const std::string unwanted = in.size() > 1 ? text(m, in[1]) : std::string(kBlanks);
  spend_on_search(m, string, unwanted);
  if (Right) string.erase(string.find_last_not_of(unwanted) + 1);
  if (Left) string.erase(0, string.find_first_not_of(unwanted));
  return string;
}

template <char From, char To>
Item change_case(Machine& m, const Items& in) {
  std::string string = text(m, in[0]);
  for (char& c : string) c = c >= From && c < From + 26 ? static_cast<char>(c - From + To) : c;
  return string;
}

template <typename T>
Item parse(Machine& m, const Items& in) {
  const std::string string = *strip<true, true>(m, {in[0]}).template as<std::string>();
  T value{};
  const auto [end, error] = std::from_chars(string.data(), string.data() + string.size(), value);
  if (error != std::errc() || end != string.data() + string.size()) throw invalid("{} is no number", quote(string));
  return value;
}

template <typename Order>
Item compare(Machine& m, const Items& in) {
  return Order()(text(m, in[0]), text(m, in[1]));
}

Item is_digits(Machine& m, const Items& in) {
  const std::string string = text(m, in[0]);
  return !string.empty() && string.find_first_not_of("0123456789") == std::string::npos;
}

Item code_of(Machine& m, const Items& in) { return int64_t{static_cast<uint8_t>(text(m, in[0]).c_str()[0])}; }
Item length(Machine& m, const Items& in) { return std::ssize(text(m, in[0])); }

constexpr auto kStrings = std::to_array<Builtin>({
    {"aten::__contains__", 2, contains},
    {"aten::__getitem__", 2, get},
    {"aten::add", 2, concatenate},
    {"aten::endswith", 2, ends_with},
    {"aten::eq", 2, are_equal},
    {"aten::find", 2, find<false>},
    {"aten::Float", 1, parse<double>},
    {"aten::format", 1, format},
    {"aten::ge", 2, compare<std::greater_equal<>>},
    {"aten::gt", 2, compare<std::greater<>>},
    {"aten::Int", 1, parse<int64_t>},
    {"aten::isdigit", 1, is_digits},
    {"aten::join", 2, join},
    {"aten::le", 2, compare<std::less_equal<>>},
    {"aten::len", 1, length},
    {"aten::list", 1, characters},
    {"aten::lower", 1, change_case<'A', 'a'>},
    {"aten::lstrip", 1, strip<true, false>},
    {"aten::lt", 2, compare<std::less<>>},
    {"aten::ne", 2, not_equal},
    {"aten::ord", 1, code_of},
    {"aten::percentFormat", 1, percent_format},
    {"aten::replace", 3, replace},
    {"aten::rfind", 2, find<true>},
    {"aten::rstrip", 1, strip<false, true>},
    {"aten::slice", 1, slice},
    {"aten::split", 1, split},
    {"aten::startswith", 2, starts_with},
    {"aten::strip", 1, strip<true, true>},
    {"aten::upper", 1, change_case<'a', 'A'>},
});

/// Outside a branch or loop of the graph, an error ends the build, so that what is assumed for it costs nothing.
std::string display_piece(Machine& m, const Item& piece) {
  if (const auto* string = piece.as<std::string>()) return *string;
  try {
    if (piece.number_type() && !m.heap().is_speculating()) return spell(m, piece);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the error on its way out matters more.
  }
  return "?";
}

}  // namespace

std::span<const Builtin> string_builtins() { return kStrings; }

std::string text(Machine& m, const Item& string) {
  if (const auto* plain = string.as<std::string>()) {
    m.spend(plain->size() / kBytesPerStep);
    return *plain;
  }
  if (as_object<Unknown>(string) != nullptr) m.settle(string, "a string");
  const auto* message = as_object<Message>(string);
  if (message == nullptr) throw invalid("expected a string, not {}", describe(string));
  std::string spelled;
  for (const Item& piece : message->pieces) spelled += spell(m, piece);
  return spelled;
}

std::string display(Machine& m, const Item& value) {
  const Item written = format(m, {std::string("{}"), value});
  const auto* message = as_object<Message>(written);
  std::string shown;
  for (const Item& piece : message != nullptr ? message->pieces : Items{written}) shown += display_piece(m, piece);
  return shown;
}

}  // namespace stretto::torch::script
