#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// What a header declares, as libclang sees it. Our stand-ins and the vendors' headers are read in
// the same way, so that they can be compared.
namespace gpuguard::test {

struct Field {
  int64_t offset;
  int64_t size;
  bool is_struct;
};

struct Shape {
  enum Kind { kVoid, kInteger, kPointer, kStruct, kOther };

  Kind kind = kOther;
  int64_t size = 0;  // Negative if the type is incomplete.
  std::string name;  // Without typedefs, qualifiers and namespaces.
  // By paths such as "from.linear.pitch".
  std::map<std::string, Field> fields;
};

struct Parameter {
  std::string name;
  Shape shape;
  Shape pointee;
  bool writable = false;  // It points to something that is not const.
};

struct Function {
  Shape result;
  std::vector<Parameter> parameters;
};

struct Constant {
  int64_t value;
  std::string enumeration;  // Empty for a variable.
  std::string comment;
  std::string file;
};

struct Declarations {
  std::map<std::string, Function> functions;  // By the name that the linker sees.
  std::map<std::string, Constant> constants;
  std::map<std::string, std::string> struct_files;
};

// Adds to `into` what it lacks. Throws if `source`, which is C++, does not compile.
void Parse(const std::string& source, const std::vector<std::string>& flags, Declarations& into);

}  // namespace gpuguard::test
