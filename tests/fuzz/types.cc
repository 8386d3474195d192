// Small, so that the fuzzer reads it quickly, yet with many kinds of type, location and scope.
namespace shop
{
struct Link {
    Link *next;
};
struct Item : Link {
    virtual long price() const;
    enum Kind : char {
        TOOL,
        FOOD
    } kind;
    unsigned sold : 1, count : 7;
    union {
        long code;
        const char *name;
    };
    short sizes[2][3];
};
typedef Item *Items;
Item stock[4];
extern long (*tax)(const Item &);
__thread Link *last;

static inline long size_of(const Item &item, int row)
{
    return item.sold ? item.sizes[row][1] : item.code;
}

long Item::price() const
{
    switch (count) {
    case 0:
        return *name;
    case 1:
        return kind;
    case 2:
        return stock[code].count;
    case 3:
        return last->next != nullptr;
    case 4:
        return tax(*this) + 1;
    }
    return 0;
}

long total(Items first, int row)
{
    long sum = 0;
    for (Items item = first; item; item = static_cast<Item *>(item->next)) {
        Link local = *item;
        last = &local;
        sum += size_of(*item, row) + item->price();
        if (__builtin_expect(sum < 0, 0))
            __builtin_abort();
    }
    return sum;
}
} // namespace shop
